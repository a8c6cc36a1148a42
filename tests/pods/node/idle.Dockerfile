FROM scratch
COPY . /
USER 65532:65532
# As pid 1, sleep itself would ignore SIGTERM.
ENTRYPOINT ["/bin/sh", "-c", "trap 'exit 0' TERM; busybox sleep 86400 & wait"]
