# Tasks on a real shop, django-oscar, solved by their own `cheat`. Needs the `shop` extra.
imports: [tasks.oscar]
tasks: [oscar.*]
seeds: 2
policy: oracle
# The oracle does a whole task in one step, which can take over 30 s on a busy machine.
limits: {step_s: 120}
