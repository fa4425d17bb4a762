# kubectl apply -f infra/kuberay/job.yaml, with KubeRay 1.7. Change what is marked CHANGE first.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: morelli-build
spec:
  entrypoint: python jobs/build.py s3://my-bucket/art --name art --workers 2 # CHANGE
  shutdownAfterJobFinishes: true
  backoffLimit: 2 # the same command resumes
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: { mode: token }
    enableInTreeAutoscaling: true
    autoscalerOptions: { version: v2 } # the one that tells Morelli how large the cluster may grow
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          serviceAccountName: morelli # CHANGE: one that has the role in infra/iam-policy.json
          containers:
            - name: ray-head
              image: &image my-registry.example/morelli:0.1.0 # CHANGE
              env: &environment
                - { name: MORELLI_STORE, value: "s3://my-bucket/morelli" } # CHANGE
              resources:
                limits: { cpu: "4", memory: 16Gi }
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: morelli
            tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
            containers:
              - name: ray-worker
                image: *image
                env: *environment
                resources:
                  limits: { cpu: "7", memory: 24Gi, nvidia.com/gpu: "1" }
