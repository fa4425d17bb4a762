# A Ray cluster on AWS: a CPU head, and GPU workers that scale from zero.
# From the repository root: ray up ray_cluster.yaml. Change what is marked CHANGE first.
cluster_name: morelli
max_workers: 4
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  use_internal_ips: true # reach it through your VPN or a bastion
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {}
    node_config:
      InstanceType: m6i.2xlarge
      # CHANGE: a role with infra/iam-policy.json that may also launch workers and pass them their role
      IamInstanceProfile: { Name: morelli-head }
      # CHANGE: a group that admits its own members, and SSH from your network. One that Ray made would admit SSH from anywhere.
      SecurityGroupIds: &groups [sg-00000000000000000]
      SubnetIds: &subnets [subnet-00000000000000000] # CHANGE: a private one
      MetadataOptions: &metadata { HttpTokens: required }
      BlockDeviceMappings: &disk [{ DeviceName: /dev/sda1, Ebs: { VolumeSize: 200, Encrypted: true } }]
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: { MarketType: spot }
      IamInstanceProfile: { Name: morelli-worker } # CHANGE: a role with infra/iam-policy.json alone
      SecurityGroupIds: *groups
      SubnetIds: *subnets
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk

file_mounts:
  ~/morelli: .
rsync_filter: [.gitignore]
rsync_exclude: [.git]

setup_commands:
  - test -d ~/python || conda create --yes --quiet --prefix ~/python python=3.11
  - make -C ~/morelli install PYTHON=~/python/bin/python
  # CHANGE: your bucket
  - grep -q MORELLI_STORE ~/.bashrc || echo 'export MORELLI_STORE=s3://my-bucket/morelli PATH=~/morelli/.venv/bin:$PATH' >> ~/.bashrc
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - cd ~/morelli && ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - cd ~/morelli && ray start --address=$RAY_HEAD_IP:6379
