# Beyond the suite: the warehouse, a published step budget, and tasks on which nothing was tuned.
common: seed=0
grids:
  rware_2:
    sweep: algo=mappo env=rware env.task=tiny-2ag budget.seconds=120 seed=range(3)
    threshold: 17
    real_episodes: 20
  rware_4:
    sweep: algo=mappo env=rware env.task=tiny-4ag budget.seconds=180 seed=range(3)
    threshold: 42
    real_episodes: 20
  published_steps:
    sweep: algo=mappo env=lbf env.task=15x15-3p-5f env.version=2 budget.env_steps=20_000_000
    threshold: 0.77
  mountain_car:
    sweep: algo=de env=mountain_car budget.seconds=5 seed=range(3)
    threshold: -60
  untuned:
    sweep: algo=mappo,vdn,es,de budget.seconds=30
    variants:
      - env=simple_reference
      - env=lbf env.task=2s-8x8-2p-2f-coop
      - env=lbf env.task=10x10-3p-3f
  untuned_continuous:
    sweep: algo=mappo,es,de env=simple_spread env.continuous_actions=true budget.seconds=30
  rware_es:
    sweep: algo=es env=rware env.task=tiny-2ag budget.seconds=600
    threshold: 10
  coop_es:
    sweep: algo=es env=lbf env.task=8x8-2p-2f-coop budget.seconds=120 seed=range(2,5)
    threshold: 0.98
