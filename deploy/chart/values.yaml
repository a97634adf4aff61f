image:
  repository: "" # required: where you pushed the image of deploy/Dockerfile
  tag: "" # the chart's appVersion if empty
  pullPolicy: IfNotPresent
  pullSecrets: [] # names of Secrets

# The arguments of `htvw run`. A location is /data/... on the volume claim, or s3://...
run:
  collection: "" # required
  out: "" # required
  labels: [] # tables of judgements
  preset: default
  settings: {} # laid over the preset
  set: [] # KEY=VALUE, applied last
  attempt: 1 # raise it to run an unchanged job again

storage:
  claim: "" # an existing ReadWriteMany claim, mounted at /data; only run.out is writable
  s3:
    secret: "" # an existing Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
    endpoint: "" # empty for AWS
    region: ""

# Pretrained models that the image does not hold.
models:
  claim: "" # an existing ReadWriteMany claim that keeps downloaded models; if empty, each pod fetches its own
  offline: false # only read the claim, and never ask the Hub

tls:
  secret: "" # an existing Secret with ca.crt, tls.crt and tls.key; if empty, the chart makes one

networkPolicy:
  enabled: true

# A worker is one process with one thread, on one core.
workers:
  replicas: 4
  memory: 4Gi
  gpus: 0 # for each worker; one is all that it can use
  gpuResource: nvidia.com/gpu
scheduler:
  memory: 2Gi
job:
  memory: 4Gi
  retries: 6 # each resumes where the last one stopped

# The share of a core that each pod reserves. It may always use a whole one.
cpuRequest: 1

# Whom the pods run as. They must be able to read the photos, and to make or write run.out.
user: 10001
group: 10001

# More variables for the workers and the job, as in a container's spec. On GKE a GPU needs:
#   [{name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}]
env: []
runtimeClassName: "" # of the workers, such as nvidia

nodeSelector: {}
tolerations: []
