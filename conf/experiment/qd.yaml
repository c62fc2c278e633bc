# Quality-diversity beside DE, for 10 s on one core each.
jobs: 2
grids:
  switch4:
    sweep: algo=de,qd env=switch4 budget.seconds=10 seed=range(3)
  checkers:
    sweep: algo=qd env=checkers budget.seconds=10 seed=range(3)
  type_b:
    sweep: algo=de,qd env=compressed_checkers policy=mlp budget.seconds=10 seed=range(3)
