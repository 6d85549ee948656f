# Tasks on a real application, Trac, solved by their own `cheat`. Needs the `dev` extra.
imports: [tasks.tracker]
tasks: [tracker.*]
seeds: 2
policy: oracle
