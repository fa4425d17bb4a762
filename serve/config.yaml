# serve deploy serve/config.yaml, on a cluster that was started in the repository root.
proxy_location: HeadOnly
http_options:
  host: 127.0.0.1 # on any other, callers need the key in the cluster's MORELLI_API_KEY, or `public: true` below
  port: 8000
applications:
  - name: morelli
    import_path: serve.app:application
    args: {} # store, collection, public, device, most_pending
    # deployments:  # Api, Backbone, TextEncoder and Index each take Serve's own settings
    #   - name: Backbone
    #     autoscaling_config: { min_replicas: 2, max_replicas: 8 }
