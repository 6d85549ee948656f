# Search, then open the article: solved by the task's own cheat().
imports: [tasks.encyclopedia]
tasks: [encyclopedia.open-article]
seeds: 4
policy: {type: oracle}
reward_function:
  reward_components:
    - {type: task}
    - {type: url-match, weight: 0.1, options: {pattern: encyclopedia\.localhost}}
