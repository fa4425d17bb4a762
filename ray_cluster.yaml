# A Ray cluster on AWS: a CPU head, and GPU workers that scale from zero.
# From the repository root: ray up ray_cluster.yaml. Change what is marked CHANGE first.
cluster_name: morelli
max_workers: 4
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  use_internal_ips: true # reach it through your VPN or a bastion
  security_group:
    GroupName: morelli
    IpPermissions:
      - { IpProtocol: tcp, FromPort: 22, ToPort: 22, IpRanges: [{ CidrIp: 10.0.0.0/8 }] } # CHANGE: your network

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {}
    node_config:
      InstanceType: m6i.2xlarge
      IamInstanceProfile: &role { Name: morelli } # CHANGE: a role that may use the bucket and launch workers
      BlockDeviceMappings: &disk [{ DeviceName: /dev/sda1, Ebs: { VolumeSize: 200 } }]
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: { MarketType: spot }
      IamInstanceProfile: *role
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
  - cd ~/morelli && ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - cd ~/morelli && ray start --address=$RAY_HEAD_IP:6379
