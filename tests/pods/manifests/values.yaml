image: {repository: localhost/plimsoll, pullPolicy: Never}
hookNamespaces: [default]
# A debug build on a busy machine may need more than the usual 5 s.
webhooks: {timeoutSeconds: 30}
