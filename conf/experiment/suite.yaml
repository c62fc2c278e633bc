# The eleven games of the suite: two minutes of one core a run, on seeds that shaped no default.
# About four hours on two cores.
common: budget.seconds=120 seed=range(10,15) evaluation.final_episodes=10000
grids:
  ma_gym:
    sweep: env=predator_prey5x5,predator_prey7x7,lumberjacks,traffic_junction4,traffic_junction10,combat
    real_episodes: 300
  spread:
    sweep: env=simple_spread
    real_episodes: 300
    published: {"VDN (a plot in JaxMARL's docs, over 26 steps)": -35}
  speaker_listener:
    sweep: env=simple_speaker_listener
    real_episodes: 300
    published: {MAPPO (a plot in HARL): -15, HAPPO (a plot in HARL): -12}
  foraging:  # The game itself knows its published scores.
    sweep: env=lbf
    variants:
      - env.task=8x8-2p-2f-coop
      - env.task=15x15-4p-3f,15x15-3p-5f env.version=2
    real_episodes: 300
