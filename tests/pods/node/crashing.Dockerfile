FROM localhost/idle:v1
# It lives long enough for the kubelet to call it ready.
ENTRYPOINT ["/bin/sh", "-c", "busybox sleep 4; exit 1"]
