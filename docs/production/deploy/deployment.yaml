# A fleet of workers. The times fit the default lease duration of 10 s.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
spec:
  replicas: 3
  # A worker shows that its handlers fail only once it has had some keys for a while.
  minReadySeconds: 30
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app: billing
  template:
    metadata:
      labels:
        app: billing
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # At least two lease durations: the leave timeout, the wind-up timeout, and the last write.
      terminationGracePeriodSeconds: 30
      containers:
        - name: worker
          image: your-image:1.0
          command: [leasekit, run, --listen, ":9464", --keys-file, /etc/billing/tenants.txt, --, ./sync-tenant]
          env:
            - name: LEASEKIT_STORE
              valueFrom:
                secretKeyRef:
                  name: billing
                  key: store
          ports:
            - name: monitor
              containerPort: 9464
          # Not /healthz: that fails while the store is away, and would restart the whole fleet.
          livenessProbe:
            httpGet:
              path: /livez
              port: monitor
            timeoutSeconds: 5
            periodSeconds: 10
            failureThreshold: 6
          # This stops a rollout whose handlers all fail. If a Service routes to the workers, use /readyz.
          readinessProbe:
            httpGet:
              path: /healthz
              port: monitor
            timeoutSeconds: 5
            periodSeconds: 5
