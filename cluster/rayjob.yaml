# A run on the cluster of raycluster.yaml. Set the image and the bucket. To resume, delete it and apply it again.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: gui-rollout-demo
spec:
  clusterSelector:
    ray.io/cluster: gui-rollout
  entrypoint: >-
    rollout run /opt/gui-rollout/conf/demo.yaml seeds=1000 ray.autoscaling=true
    output=s3://my-bucket/demo
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: registry.example/gui-rollout:browser
