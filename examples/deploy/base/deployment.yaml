apiVersion: apps/v1
kind: Deployment
metadata:
  name: vcpolicy
spec:
  replicas: 2
  selector:
    matchLabels: {app: vcpolicy}
  template:
    metadata:
      labels: {app: vcpolicy}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      serviceAccountName: vcpolicy
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: vcpolicy
          args:
            - --scheduler-conf=/etc/vcpolicy/volcano-scheduler.conf
            - --enable-healthz
            - --enable-metrics
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 11251}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/vcpolicy, readOnly: true}
      volumes:
        - name: policy
          configMap: {name: vcpolicy}
