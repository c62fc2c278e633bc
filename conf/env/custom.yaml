# A compiled game of your own: env._target_=module.function, and +env.OPTION=VALUE for its options.
name: custom
_target_: ???
