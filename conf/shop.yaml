# A random policy under a shaped reward that reads the shop's state.
imports: [tasks.shop, rewards.progress]
tasks: [{id: shop.order, kwargs: {size: 3}}]
seeds: 4
group_size: 2
max_steps: 6
policy: {type: random}
reward_function:
  reward_components:
    - {type: task}
    - {type: cart-progress, weight: 0.5, options: {wrong_item_cost: 0.5}}
    - {type: action-penalty, weight: 0.01}
