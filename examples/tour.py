# %% [markdown]
# # A tour of fvtf
#
# Run it cell by cell in an editor that knows `# %%`, or whole, where `fvtf demo --out shop` has been run.

# %%
import polars as pl

import fvtf

events = pl.read_csv("shop/events.csv", try_parse_dates=True)
earlier, last_week = events[:-1000], events[-1000:]
print(events.head())

# %% [markdown]
# ## Train
# Training prints how it read each column, the test metrics, and what the pictures and titles were worth.

# %%
data = fvtf.Dataset(earlier, items="shop/items.csv", users="shop/users.csv", images="shop/images")
model = fvtf.train(data)

# %% [markdown]
# ## Score and measure
# A row sees only earlier events, so the new events can be their own history.

# %%
print(model.predict(last_week.head(), history=last_week))
metrics = model.evaluate(last_week, history=last_week)
print(f"AUC {metrics['auc']:.3f}, recall@20 {metrics['ranking']['recall']:.3f}")

# %% [markdown]
# ## Recommend, and ask why

# %%
best = model.recommend(["u0001"], k=5, where="price < 40")
print(best)
print(pl.DataFrame(model.explain("u0001", best["item"][0])["history"]).head())

# %% [markdown]
# A visitor needs no id: two liked items are enough.

# %%
print(model.recommend(liked=["p0001", "p0002"], k=5))

# %% [markdown]
# ## Keep it current
# A new product needs only a picture, and no training. `update` learns from new events.

# %%
model.add(images={"brand-new": "shop/images/p0001.jpg"})
print(model.similar("brand-new", k=3))
model.update(last_week)
model.save("tour-model")
