apiVersion: apps/v1
kind: Deployment
metadata:
  name: divrec
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels: { app: divrec }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app: divrec }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8000" }
    spec:
      automountServiceAccountToken: false
      # They would be called DIVREC_*, like the settings.
      enableServiceLinks: false
      # 5 seconds to leave the Service, then 25 for requests in flight.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: divrec }
      containers:
        - name: divrec
          image: divrec-serving
          args: [serve, --host, 0.0.0.0, --port, "8000", --workers, "2"]
          envFrom:
            - configMapRef: { name: divrec }
            - secretRef: { name: divrec }
          ports:
            - { name: http, containerPort: 8000 }
          # Downloading the model and compiling the kernels may take minutes.
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 3
            failureThreshold: 200
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] }
          # A core for each worker. There is no CPU limit, because throttling shows as slow lists.
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /var/lib/divrec }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: divrec
  labels: { app: divrec }
spec:
  selector: { app: divrec }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: divrec
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: divrec }
  minReplicas: 2
  # A worker takes up to 8 connections, and PostgreSQL allows 100 by default. With one more replica during a
  # rollout, these take 80. For more, raise max_connections or put PgBouncer in between.
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 60 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: divrec
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: divrec }
