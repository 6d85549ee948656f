# An android_env task file, rewarded by what the screen shows. Needs an AVD with Google's
# Calculator and KVM, or android.devices=[host:port].
tasks: [tasks/android/calculator.textproto]
seeds: 2
policy: {type: python, target: "tasks.android.sums:act"}
reward_function:
  reward_components:
    - {type: screen-text, options: {pattern: "^12$", terminal: true}}
    - {type: action-penalty, weight: 0.01}
