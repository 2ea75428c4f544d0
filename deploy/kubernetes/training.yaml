apiVersion: batch/v1
kind: CronJob
metadata:
  name: divrec-train
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 43200
      # Exit 3 is a model withheld as clearly worse. Another try would give the same one.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: { containerName: train, operator: In, values: [3] }
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: { type: RuntimeDefault }
          # An init container, so that old versions are pruned only after a success.
          initContainers:
            - name: train
              image: divrec-training
              args:
                - train
                - --interactions=$(SHOP_URL)
                - --interactions-table=interactions
                - --items=$(SHOP_URL)
                - --items-table=items
              env:
                - name: SHOP_URL
                  valueFrom:
                    secretKeyRef: { name: divrec-shop, key: url }
              envFrom: &settings
                - configMapRef: { name: divrec }
                - secretRef: { name: divrec }
              resources:
                requests: { cpu: "4", memory: 8Gi }
                limits: { memory: 16Gi }
              securityContext: &confined
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts: &writable
                - { name: home, mountPath: /var/lib/divrec }
                - { name: tmp, mountPath: /tmp }
          containers:
            - name: prune
              image: divrec-training
              args: [models, prune, --keep, "7"]
              envFrom: *settings
              securityContext: *confined
              volumeMounts: *writable
          volumes:
            - { name: home, emptyDir: {} }
            - { name: tmp, emptyDir: {} }
