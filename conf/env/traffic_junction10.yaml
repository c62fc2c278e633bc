# ma-gym's TrafficJunction10-v0.
defaults: [traffic_junction4, _self_]
name: traffic_junction10
n_max: 10
