# Tasks on the apps of a stock Android image, solved by their own `cheat`.
# Needs an AVD and KVM, or android.devices=[host:port].
imports: [rollout.tasks.stock]
tasks: [stock.*]
seeds: 2
policy: oracle
