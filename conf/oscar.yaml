# Tasks on a real shop, django-oscar, solved by their own `cheat`. Needs the `shop` extra.
imports: [tasks.oscar]
tasks: [oscar.*]
seeds: 2
policy: oracle
