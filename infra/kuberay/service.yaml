# With KubeRay 1.7, after changing what is marked CHANGE:
#   kubectl create secret generic morelli --from-literal=api-key="$(openssl rand -hex 24)"
#   kubectl apply -f infra/kuberay/service.yaml
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: morelli
spec:
  serveConfigV2: |
    http_options: { host: 0.0.0.0, port: 8000 } # the pods' network; callers need the key
    applications:
      - name: morelli
        import_path: serve.app:application
        args: { device: cpu } # auto puts the backbone and the text encoder on parts of a GPU
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: { mode: token }
    enableInTreeAutoscaling: true
    autoscalerOptions: { version: v2 }
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          serviceAccountName: morelli # CHANGE: one that may read the bucket
          containers:
            - name: ray-head
              image: &image my-registry.example/morelli:0.1.0 # CHANGE
              env: &environment
                - { name: MORELLI_STORE, value: "s3://my-bucket/morelli" } # CHANGE
                - { name: MORELLI_API_KEY, valueFrom: { secretKeyRef: { name: morelli, key: api-key } } }
              resources: &resources
                limits: { cpu: "4", memory: 12Gi }
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: morelli
            containers:
              - name: ray-worker
                image: *image
                env: *environment
                resources: *resources
