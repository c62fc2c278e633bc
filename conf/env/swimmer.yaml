name: swimmer
_target_: evomarl.envs.swimmer.swimmer
segments: 3
start_noise: 0.1  # radians; 0 makes the game deterministic
max_steps: 500
