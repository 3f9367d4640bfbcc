# A sweep as a KubeRay RayJob, with its record on a persistent volume. cluster.md is the manual.
# Replace the image and the spec; then:
#
#   kubectl apply -f docs/rayjob.yaml

apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: cla-sweep-records
spec:
  accessModes: [ReadWriteOnce]    # Only the head mounts it.
  resources:
    requests: {storage: 20Gi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cla-sweep-spec
data:
  sweep.yaml: |
    name: example
    datasets: [logistic, sine]
    steps: 20000
    trials: 512
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: cla-sweep
spec:
  entrypoint: cla-sweep run /spec/sweep.yaml --address auto --dir /data/cla-runs
  # Each retry gets a new cluster, which resumes from the volume.
  backoffLimit: 3
  # The head stays, for `cla-sweep pull`. The workers scale down to zero.
  shutdownAfterJobFinishes: false
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {idleTimeoutSeconds: 300, upscalingMode: Aggressive}

    # The driver runs here. Keep this pod off spot nodes.
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          # Makes the volume writable for an image that does not run as root.
          securityContext: {fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
          containers:
            - name: ray-head
              image: &image registry.example.com/cla-sweep:0.3.0
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: records, mountPath: /data}
                - {name: spec, mountPath: /spec, readOnly: true}
          volumes:
            - name: records
              persistentVolumeClaim: {claimName: cla-sweep-records}
            - name: spec
              configMap: {name: cla-sweep-spec}

    # Workers need no volume. A lost one costs only the evaluations that it was running.
    workerGroupSpecs:
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: *image
                resources:
                  requests: {cpu: "8", memory: 16Gi}
                  limits: {cpu: "8", memory: 16Gi}
