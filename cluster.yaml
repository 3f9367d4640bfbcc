# A Ray cluster on AWS for cla-sweep: one head, and spot workers that scale from zero.
# docs/cluster.md is the manual. From the root of this checkout:
#
#   uv run ray up cluster.yaml            # create it, or update it to this checkout
#   uv run ray dashboard cluster.yaml     # keep this running: an SSH tunnel to the Jobs API
#   uv run cla-sweep submit benchmark --set trials=1000 \
#       --address http://127.0.0.1:8265
#   uv run cla-sweep pull benchmark --address http://127.0.0.1:8265
#   uv run ray down cluster.yaml          # deletes the head's disk, so pull first, or use --storage

cluster_name: cla-sweep

# `ray up` makes a token in ~/.ray/auth_token if there is none, and gives it to every node.
auth_mode: token

# With 16 CPUs each, this bounds the cluster at 128 CPUs. A new AWS account may run only 5 spot
# vCPUs, which is less than one worker: raise the quota "All Standard Spot Instance Requests" first.
max_workers: 8
upscaling_speed: 8        # Grow to the queue's size at once, rather than by doubling.
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c   # More zones, more spot capacity.
  cache_stopped_nodes: false    # Terminate idle nodes, so that no disk is left to pay for.
  # Ray's security group lets in SSH with the cluster's key, and traffic between the nodes.
  # Add no other rule: everything else is reached through SSH.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  # The driver and the sweep's record live here, so it is on demand, and runs no evaluations.
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.xlarge
      # EC2 resolves this to the region's current Ubuntu 24.04; Ray's default image is too old for
      # the locked wheels. The head's role may not resolve it, so workers get the head's own image:
      # see head_start_ray_commands.
      ImageId: &image resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 100, VolumeType: gp3, Encrypted: true}

  # A reclaimed worker costs only the evaluations that it was running.
  worker:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}      # `ray up` adds the memory, from the instance type.
    node_config:
      InstanceType: c7a.4xlarge     # 16 whole cores, with 2 GB each.
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 30, VolumeType: gp3, Encrypted: true}

# The project alone: no data, no results and no environment. `submit` sends a sweep's data.
file_mounts:
  ~/cla-sweep/cla: ./cla
  ~/cla-sweep/sweeps: ./sweeps
  ~/cla-sweep/tracking: ./tracking
  ~/cla-sweep/pyproject.toml: ./pyproject.toml
  ~/cla-sweep/.python-version: ./.python-version
  ~/cla-sweep/uv.lock: ./uv.lock
  ~/cla-sweep/README.md: ./README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - command -v uv || { curl -LsSf https://astral.sh/uv/install.sh | sh; }
  # Ray runs every command in a shell that has read ~/.bashrc. Unless told otherwise, it refuses a
  # node whose Python differs from the head's even in the patch number.
  - >-
    grep -q cla-sweep/.venv ~/.bashrc ||
    echo 'export PATH="$HOME/cla-sweep/.venv/bin:$HOME/.local/bin:$PATH"
    RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor' >> ~/.bashrc
  # The `cluster` group is boto3, which the autoscaler needs on AWS.
  - uv sync --project ~/cla-sweep --frozen --no-default-groups --group cluster
  - python -c 'import cla; cla.compile_kernels()'

head_setup_commands: []     # Ray's default would install boto3 with pip, at any version.
worker_setup_commands: []

# The dashboard, which is also the Jobs API, listens on the head's loopback alone. To log to your
# own MLflow server, put `export MLFLOW_TRACKING_URI=...;` before the head's `ray start`.
# AWS_EC2_METADATA_DISABLED=false lets `submit --storage s3://...` use the head's IAM role.
# The umask keeps uploads, logs and spilled objects in /tmp/ray from the node's other accounts.
head_start_ray_commands:
  - >-
    imds=http://169.254.169.254/latest &&
    token=$(curl -fsS -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' $imds/api/token) &&
    image=$(curl -fsS -H "X-aws-ec2-metadata-token: $token" $imds/meta-data/ami-id) &&
    sed -i "s|resolve:ssm:[A-Za-z0-9/._-]*|$image|g" ~/ray_bootstrap_config.yaml
  - ray stop
  - >-
    export AWS_EC2_METADATA_DISABLED=false;
    umask 077; ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - umask 077; ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
