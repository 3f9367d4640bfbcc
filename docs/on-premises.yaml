# A Ray cluster for cla-sweep on your own Linux machines. cluster.md is the manual.
# Fill in the addresses and the SSH login; then, from the root of this checkout:
#
#   uv run ray up docs/on-premises.yaml
#
# `ray up` and `ray down` run `ray stop`, which ends every Ray process of this login on each machine.

cluster_name: cla-sweep

# `ray up` makes a token in ~/.ray/auth_token if there is none, and gives it to every node.
# Ray's traffic is not encrypted, so keep these machines on a private network.
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

# Every machine needs rsync and curl, and must let this key in. `ray up` copies the key to the head,
# which sets up the workers, so make one for the cluster alone.
auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/cla-sweep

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
# Ray's newer autoscaler never starts this provider's workers, so the older one is chosen.
# The umask keeps uploads, logs and spilled objects in /tmp/ray from the node's other accounts.
head_start_ray_commands:
  - ray stop
  - >-
    export RAY_enable_autoscaler_v2=0;
    umask 077; ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - umask 077; ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
