"""What a model says of its users and items, in plain sets, to check replies against."""

from collections import Counter

from tests.shop import likes_of

ODD_IDS = ["007", "7", "NA", "1e5", "a/b", "é", 'say "hi"\\', "50% +?#&", "=1+1", "-2+3"]


class Facts:
    def __init__(self, model, provenance):
        self.model, self.artifact = model, (model, provenance)
        self.items = [model.items[row] for row in range(len(model.items))]
        self.users = [model.users[row] for row in range(len(model.users))]
        self.categories = {
            item_id: [model.categories[category] for category in model.item_categories.at(row)]
            for row, item_id in enumerate(self.items)
        }
        self.likes, self.seen = {}, {}
        for row, user_id in enumerate(self.users):
            self.likes[user_id] = [self.items[item] for item in likes_of(model, row)]
            self.seen[user_id] = {
                *self.likes[user_id],
                *(self.items[item] for item in model.events_of(row)["item"]),
            }

    def category_counts(self, item_ids):
        return Counter(name for item_id in item_ids for name in self.categories[item_id])

    def members(self, category):
        return [item_id for item_id in self.items if category in self.categories[item_id]]
