"""The tasks `oscar.*`, on a shop made with django-oscar. Playing them needs the `shop` extra."""

from rollout import Suite, register_task
from tasks.oscar import account, buying, finding, managing
from tasks.oscar.base import ShopTask

SPLITS: dict[str, dict[str, type[ShopTask]]] = {
    "train": {
        "find-price": finding.FindPrice,
        "find-by-code": finding.FindByCode,
        "customer-email": managing.CustomerEmail,
        "add-to-basket": buying.AddToBasket,
        "change-name": account.ChangeName,
        "order-total": account.OrderTotal,
        "cheapest-in-category": finding.CheapestInCategory,
        "edit-basket": buying.EditBasket,
        "apply-voucher": buying.ApplyVoucher,
        "check-out": buying.CheckOut,
        "write-review": account.WriteReview,
        "note-on-order": managing.NoteOnOrder,
        "set-price": managing.SetPrice,
        "buy-with-voucher": buying.BuyWithVoucher,
        "order-again": buying.OrderAgain,
        "customer-spend": managing.CustomerSpend,
        "create-product": managing.CreateProduct,
    },
    "test": {
        "find-stock": finding.FindStock,
        "add-to-wish-list": account.AddToWishList,
        "weight-difference": finding.WeightDifference,
        "add-address": account.AddAddress,
        "correct-weight": managing.CorrectWeight,
        "buy-cheapest": buying.BuyCheapest,
        "cancel-orders": managing.CancelOrders,
        "restock-category": managing.RestockCategory,
    },
}


class Oscar(Suite, name="oscar"):
    """The same tasks, with their splits and tags. Each episode makes its own copy of the shop."""

    def __init__(self) -> None:
        for split, templates in SPLITS.items():
            for name, task in templates.items():
                tags = {"difficulty": task.difficulty, "kind": task.kind}
                self.add_task(f"oscar.{name}", task, splits=split, tags=tags)


for _templates in SPLITS.values():
    for _name, _task in _templates.items():
        register_task(f"oscar.{_name}", _task)
