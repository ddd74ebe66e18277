# The cluster that holds the protectors and no protected pods. It runs the generator, and has the service accounts
# as which the workers' aggregators and webhooks reach it.
core: true
worker: false
