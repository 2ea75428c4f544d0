# kubectl apply -k deploy/kubernetes, once the secrets exist: see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - serving.yaml
  - training.yaml

# Where you pushed the Dockerfile's serving and training targets.
images:
  - { name: divrec-serving, newName: registry.example.com/divrec-serving, newTag: 0.1.0 }
  - { name: divrec-training, newName: registry.example.com/divrec-training, newTag: 0.1.0 }

# Settings that are not secret. A change here restarts the replicas.
configMapGenerator:
  - name: divrec
    literals:
      - DIVREC_STORE_URL=s3://your-bucket/divrec
      - AWS_REGION=us-east-1
      - DIVREC_CACHE=memory
