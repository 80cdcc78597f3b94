"""Composes workshop.txt, the example corpus: `python make_workshop.py > workshop.txt`.

Small models need a small world. These tales use few words, but keep their people and things from start to end,
so a model has something to learn beyond spelling.
"""

import random
import sys

TALES = 700
PEOPLE = {
    "she": ["Ada", "Mira", "Noor", "Rosa", "Wren", "Yuki"],
    "he": ["Ben", "Finn", "Hugo", "Omar", "Ravi", "Theo"],
}
WORDS = {
    "place": ["attic", "barn", "cellar", "garden", "kitchen", "shed", "workshop"],
    "pet": ["cat", "crow", "dog", "goat", "mouse"],
    "helper": ["aunt", "brother", "friend", "grandfather", "neighbour", "sister", "teacher"],
    "look": ["blue", "brass", "dusty", "green", "little", "red", "rusty", "shiny", "tiny", "wooden"],
    "weather": ["bright", "cold", "foggy", "quiet", "rainy", "snowy", "warm", "windy"],
    "time": ["afternoon", "evening", "morning", "night"],
    "count": ["two", "three", "four", "five", "six"],
    "treat": ["a bowl of soup", "a cup of tea", "a slice of cake", "bread and honey", "hot chocolate"],
}
# A machine, what it should do, and how it does it.
MACHINES = [
    ("boat", "sail across the pond", "sailed across the pond and back"),
    ("clock", "tell the time", "ticked and told the time"),
    ("fan", "cool the room", "turned and cooled the room"),
    ("kite", "fly over the hill", "flew high over the hill"),
    ("lamp", "shine in the dark", "shone like a small moon"),
    ("pump", "water the beans", "watered every one of the beans"),
    ("radio", "play a song", "played a soft old song"),
    ("robot", "sweep the floor", "swept the floor from wall to wall"),
    ("train", "run along the track", "ran round and round the track"),
]
# A part, what is wrong with it, and the cure.
FAULTS = [
    ("battery", "flat", "put in a fresh battery"),
    ("gear", "stuck", "gave the gear a drop of oil"),
    ("screw", "loose", "turned the screw until it was tight"),
    ("spring", "bent", "made the spring straight again"),
    ("switch", "dirty", "cleaned the switch with a brush"),
    ("wheel", "cracked", "mended the wheel with glue"),
    ("wire", "broken", "joined the two ends of the wire"),
]
# A tale takes one sentence from each group in turn.
PLOT = [
    (
        "One {weather} {time}, {name} found a {look} {machine} in the {place}.",
        "Once upon a time, {name} built a {look} {machine} in the {place}.",
        "{name} had a {look} {machine}, and {they} kept it in the {place}.",
        "It was a {weather} {time}, and {name} was making a {look} {machine} in the {place}.",
        "For {count} days, {name} worked on a {look} {machine} in the {place}.",
    ),
    (
        "{They} wanted it to {task}.",
        '"Today you will {task}," {they} said.',
        "{They} told {their} {pet} that it would {task}.",
        "More than anything, {they} wanted the {machine} to {task}.",
    ),
    (
        "{They} pressed the button, but nothing happened.",
        "But the {machine} only coughed and stopped.",
        "The {machine} began to hum. Then it went quiet.",
        "{They} counted to {count}, but the {machine} did not move.",
        "There was a click, and a puff of smoke. The {pet} ran under the table.",
    ),
    (
        '\n"What is wrong with my {machine}?" asked {name}.',
        "\n{name} sighed and sat down to think.",
        "\n{name} did not give up.",
        '\n"Oh no," said {name}. "I must have made a mistake."',
    ),
    (
        "{They} opened the lid and looked inside. The {part} was {fault}.",
        '{Their} {helper} came to look. "I think the {part} is {fault}," said {their} {helper}.',
        "{They} checked one piece at a time, until {they} saw that the {part} was {fault}.",
        "Then the {pet} tapped on the {part}. It was {fault}!",
        "{They} drew a plan of the {machine}, and soon {they} knew that the {part} was {fault}.",
    ),
    (
        "So {name} {cure}.",
        "Very slowly, {they} {cure}.",
        "{name} fetched {their} tool box and {cure}.",
        "With help from {their} {helper}, {name} {cure}.",
    ),
    (
        "\n{They} held {their} breath and tried again.",
        '\n"Now try again," {they} whispered.',
        "\n{They} closed the lid and pressed the button.",
        "\nAt last the {machine} was ready.",
    ),
    (
        "This time the {machine} {deed}.",
        "The {look} {machine} woke up and {deed}.",
        "It worked! The {machine} {deed}.",
    ),
    (
        "{name} laughed, and the {pet} danced around the {place}.",
        '"We did it!" cried {name}, and {they} ran to show {their} {helper}.',
        "{name} was so proud that {they} forgot to eat {their} supper.",
        "Then {name} and {their} {helper} sat down to {treat}.",
        "{name} smiled and wrote it all down in {their} notebook.",
    ),
    (
        "From that day on, {they} always checked the {part} first.",
        "That night, {they} dreamed of a bigger {machine}.",
        "Even a small {part} can stop a good {machine}.",
        "Tomorrow {they} would build something new.",
    ),
]


def tale(dice: random.Random) -> str:
    they = dice.choice(list(PEOPLE))
    their = {"she": "her", "he": "his"}[they]
    words = {slot: dice.choice(choices) for slot, choices in WORDS.items()}
    words |= {"name": dice.choice(PEOPLE[they]), "they": they, "their": their}
    words |= {"They": they.title(), "Their": their.title()}
    words |= zip(("machine", "task", "deed"), dice.choice(MACHINES), strict=True)
    words |= zip(("part", "fault", "cure"), dice.choice(FAULTS), strict=True)
    return " ".join(dice.choice(sentences) for sentences in PLOT).format(**words).replace(" \n", "\n")


if __name__ == "__main__":
    dice = random.Random(0)
    sys.stdout.buffer.write("".join(f"{tale(dice)}\n<|endoftext|>\n" for _ in range(TALES)).encode())
