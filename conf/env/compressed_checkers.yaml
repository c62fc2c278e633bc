# Checkers with the thesis's 24 inputs.
defaults: [checkers, _self_]
name: compressed_checkers
compressed: true
