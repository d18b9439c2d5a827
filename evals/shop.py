"""The shop behind the agent's tools: a few fixed orders and products."""


def on_its_way(status, total, due, days_late=0, credited=False):
    timing = {"due": due, "days_late": days_late, "credited": credited}
    return {"status": status, "total": total, **timing}


def delivered(total, days_ago, final_sale=False):
    returns = {"days_since_delivery": days_ago, "final_sale": final_sale}
    return {"status": "delivered", "total": total, **returns}


ORDERS = {
    "7301": on_its_way("processing", 89, "18 March"),
    "7302": on_its_way("in transit", 240, "14 March"),
    "7305": on_its_way("in transit", 64, "13 March", days_late=5),
    "7306": on_its_way("in transit", 120, "15 March", days_late=6),
    "7310": on_its_way("in transit", 310, "16 March", days_late=9),
    "7312": on_its_way("in transit", 75, "17 March", days_late=12, credited=True),
    "7403": delivered(149, days_ago=3),
    "7430": delivered(58, days_ago=30),
    "7431": delivered(199, days_ago=31),
    "7450": delivered(35, days_ago=4, final_sale=True),
}
PRODUCTS = {
    "tent": {"in_stock": 14, "price": 240},
    "lantern": {"in_stock": 1, "price": 35},
    "sleeping bag": {"in_stock": 0, "price": 149, "restock": "2 April"},
    "stove": {"in_stock": 6, "price": 89},
}


def lookup_order(order_id):
    return {"found": order_id in ORDERS, **ORDERS.get(order_id, {})}


def issue_credit(order_id, amount):
    return {"credit": f"C-{order_id}", "amount": amount}


def cancel_order(order_id):
    return {"cancelled": ORDERS[order_id]["status"] == "processing"}


def create_return(order_id, reason):
    return {"label": f"R-{order_id}", "reason": reason}


def check_stock(product):
    return PRODUCTS[product]


def escalate(team):
    return {"ticket": f"{team.upper()}-1"}


TOOLS = {
    tool.__name__: tool
    for tool in (lookup_order, issue_credit, cancel_order, create_return, check_stock, escalate)
}
