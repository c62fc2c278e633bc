# What `evomarl tune` searches by default, by the class of an algorithm's settings.
DESettings:
  - algo.F=interval(0.1,0.9)
  - algo.CR=interval(0.02,1)
  - algo.popsize=tag(log,int(interval(16,400)))
  - algo.spread=auto,0.2,0.8
ESSettings:
  - algo.sigma=tag(log,interval(0.03,0.6))
  - algo.learning_rate=tag(log,interval(0.08,1.2))
  - algo.popsize=null,32,128,1024
  - algo.hopeful_share=interval(0,1)
  - policy.hidden=[8],[16],[32],[64]
PPOSettings:
  - algo.learning_rate=tag(log,interval(0.0005,0.02))
  - algo.entropy=tag(log,interval(0.0002,0.05))
  - algo.discount=auto,0.9,0.97,0.995
  - algo.trace=interval(0.5,0.97)
  - algo.steps_per_round=null,1024,4096
  - algo.epochs=null,1,4
QSettings:
  - algo.learning_rate=tag(log,interval(0.0002,0.01))
  - algo.discount=auto,0.9,0.97,0.995
  - algo.trace=interval(0,0.97)
  - algo.epsilon_share=tag(log,interval(0.03,0.6))
  - algo.target_every=tag(log,int(interval(1,50)))
  - algo.updates_per_round=tag(log,int(interval(1,16)))
CMASettings:
  - algo.sigma=tag(log,interval(0.05,10))
  - algo.popsize=tag(log,int(interval(8,400)))
GaussianSettings:
  - algo.sigma=tag(log,interval(0.05,5))
  - algo.popsize=20,50,100,200,400
  - algo.center_learning_rate=tag(log,interval(0.03,1))
QDSettings:
  - algo.most_redrawn=tag(log,int(interval(4,100)))
  - algo.de_share=interval(0,0.5)
  - algo.focus=interval(0.5,4)
  - algo.greed=interval(1,6)
NACSettings:
  - algo.sigma=tag(log,interval(0.1,3))
  - algo.divergence=tag(log,interval(0.1,50))
RandomSettings:
  - algo.bounds=tag(log,interval(0.3,100))
ImitationSettings:
  - algo.learning_rate=tag(log,interval(0.003,0.3))
