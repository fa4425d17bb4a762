# serve deploy serve/config.yaml, on a cluster that was started in the repository root.
proxy_location: HeadOnly
http_options:
  host: 127.0.0.1 # Serve's own default is every interface, and the API has no login
  port: 8000
applications:
  - name: morelli
    import_path: serve.app:application
    args: {} # store and collection; by default MORELLI_STORE and its only collection
