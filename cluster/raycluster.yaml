# For KubeRay. Set both images, label the nodes that have /dev/kvm with kvm=true, then:
#   kubectl create secret generic gui-rollout --from-literal=auth_token="$(openssl rand -hex 32)"
#   kubectl apply -f cluster/raycluster.yaml
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: gui-rollout
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    env: &token
      - {name: RAY_AUTH_MODE, value: token}
      - name: RAY_AUTH_TOKEN
        valueFrom:
          secretKeyRef: {name: gui-rollout, key: auth_token}
  headGroupSpec:
    # The driver has the head to itself.
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        containers:
          - name: ray-head
            image: registry.example/gui-rollout:browser
            env: *token
            resources:
              limits: {cpu: "4", memory: 8Gi}
  workerGroupSpecs:
    - groupName: browser
      replicas: 0
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          # So that something reaps Chromium's orphans.
          shareProcessNamespace: true
          containers:
            - name: ray-worker
              image: registry.example/gui-rollout:browser
              env: *token
              resources:
                limits: {cpu: "8", memory: 16Gi}
    - groupName: kvm
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams:
        resources: '"{\"kvm\": 4}"'
      template:
        spec:
          nodeSelector: {kvm: "true"}
          shareProcessNamespace: true
          containers:
            - name: ray-worker
              image: registry.example/gui-rollout:android
              env: *token
              # For /dev/kvm. With a KVM device plugin, ask for its resource instead.
              securityContext: {privileged: true}
              resources:
                limits: {cpu: "8", memory: 24Gi}
              volumeMounts:
                - {name: kvm, mountPath: /dev/kvm}
          volumes:
            - name: kvm
              hostPath: {path: /dev/kvm, type: CharDevice}
