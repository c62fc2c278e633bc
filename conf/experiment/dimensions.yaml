# Ways to cope with many weights, against the defaults. Each run has one core. About 13 minutes.
common: assist=false
grids:
  checkers:
    sweep: >
      algo=de env=checkers budget.episodes=1e6 budget.target=83.4
      seed=range(10)
    threshold: 83.4
    variants: &variants
      - encoder=none,varying,pca,vae
      - encoder=vae encoder.predict=true
      - policy.shared=true policy.numbered=false
      - algo=de algo.popsize=5d
  type_b:
    sweep: >
      algo=de,qd env=compressed_checkers policy=mlp budget.episodes=1e6 budget.target=83.4
      seed=range(10)
    threshold: 83.4
    variants: *variants
  junction:
    sweep: >
      algo=de env=traffic_junction10 budget.episodes=2e5 evaluation.final_episodes=500
      seed=range(5)
    variants: *variants
