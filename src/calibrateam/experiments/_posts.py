"""Made-up posts for the simulated log, whose words fit their true class."""

import base64
import textwrap
from typing import Any

import numpy as np
from markupsafe import Markup

from ._simulation import simulate

_PHRASES = {
    "fine": (
        ("Does anyone know a good way to fix a {thing}?", "I have finally repaired my {thing}.",
         "Thank you all for the advice about my {thing}.", "My neighbour is giving away a {thing}.",
         "I was wrong about that {thing}, and you were right.", "Is a second-hand {thing} worth the trouble?"),
        ("Any tips are welcome.", "I will post pictures on Sunday.", "This group has been a great help.",
         "We can talk about it at the next meeting.", "It took longer than I had expected."),
    ),
    "spam": (
        ("HUGE SALE on every {thing} in stock!!!", "Best {thing} deals, best {thing} prices, best {thing} shop!",
         "Nice post! Now come and see my {thing} channel.", "Buy one {thing} and get THREE more!"),
        ("Follow, like and share!", "Today only, so hurry!", "Subscribe for offers every hour!",
         "I am posting this in every group so that nobody misses it!"),
    ),
    "abuse": (
        ("Only an idiot would ask that about a {thing}.", "Your {thing} is rubbish, and so are you.",
         "You are too stupid to own a {thing}.", "Shut up about your {thing}, you clown."),
        ("Nobody wants you here.", "Get lost, loser.", "Everyone here is laughing at you.", "You are pathetic."),
    ),
    "scam": (
        ("Congratulations, you have won a {thing} in a draw that you never entered!",
         "This is your bank: the payment for your {thing} is blocked.", "Customs are holding your {thing}.",
         "I am abroad, and will pay you double for your {thing}."),
        ("Just send me your card number and PIN.", "Reply with your password within the hour.",
         "First pay a small fee in gift cards.", "Tell me the code that we have sent to your phone."),
    ),
}  # fmt: skip
_THINGS = ("bicycle", "kettle", "guitar", "tent", "camera", "lawn mower", "sofa", "sewing machine", "canoe", "radio")
_SITES = {"fine": "repair-club", "spam": "mega-deals", "abuse": "forum", "scam": "secure-account-check"}
_COLOURS = ("#dbeaf5", "#fbeccb", "#d9f0e6", "#f3dfeb")


def simulated_posts(n: int, first: int = 1) -> list[dict[str, Any]]:
    """Rows of `simulate`, with ids from `first` on, and with a `text` or an `image`."""
    rng, posts = np.random.default_rng(first), simulate(n, seed=first).to_dicts()
    for number, post in enumerate(posts, first):
        words = " ".join(rng.choice(part) for part in _PHRASES[post["truth"]]).format(thing=rng.choice(_THINGS))
        link = f"\nhttps://{_SITES[post['truth']]}.example/{number}" * (post["kind"] == "link")
        post |= {"item": f"post-{number}", "origin": "A simulated post: no person wrote it."}
        post |= {"image": _picture(words, rng.choice(_COLOURS))} if post["kind"] == "image" else {"text": words + link}
    return posts


def _picture(words: str, colour: str) -> str:
    lines = textwrap.wrap(words, 30)
    top = 190 - 21 * (len(lines) - 1)
    spans = (Markup('<text x="320" y="{}">{}</text>').format(top + 42 * row, line) for row, line in enumerate(lines))
    svg = Markup(
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 360" font-family="sans-serif" font-size="30" '
        'font-weight="bold" text-anchor="middle"><rect width="640" height="360" rx="12" fill="{}"/>{}</svg>'
    ).format(colour, Markup().join(spans))
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
