# The heuristic baseline on 20 MiniWoB++ tasks, 10 seeds each.
tasks:
  - miniwob.choose-list
  - miniwob.click-button
  - miniwob.click-checkboxes
  - miniwob.click-collapsible
  - miniwob.click-dialog
  - miniwob.click-dialog-2
  - miniwob.click-option
  - miniwob.click-scroll-list
  - miniwob.click-tab
  - miniwob.copy-paste
  - miniwob.enter-date
  - miniwob.enter-password
  - miniwob.enter-text
  - miniwob.enter-text-2
  - miniwob.enter-time
  - miniwob.focus-text-2
  - miniwob.login-user
  - miniwob.read-table
  - miniwob.simple-algebra
  - miniwob.simple-arithmetic
seeds: 10
policy: {type: heuristic}
