"""How spatial questions are worded. Stored samples refer to these by position: only append.

No verb agrees with an object's name, since a name may be plural, as "books" is.
"""

from collections.abc import Mapping, Sequence

from worldloom.supervision.spatial.questions import SCALE, Subject

AROUND_THE_QUESTION = (
    "{frames}\n{question}\n{options}",
    "Here is what the camera saw.\n{frames}\n{question}\n{options}",
    "Look at this carefully.\n{frames}\n{question}\n{options}",
    "I recorded this indoors:\n{frames}\n{question}\n{options}",
    "{frames}\nAnswer from what is shown above. {question}\n{options}",
    "Study the scene.\n{frames}\nQuestion: {question}\n{options}",
    "A visitor saw this:\n{frames}\n{question}\n{options}",
)

_STANDING = (
    "You stand by the {0} and face the {1}. Where do you find the {2}?",
    "Imagine standing at the {0}, looking towards the {1}. In which direction do you have the {2}?",
    "I am at the {0}, and I am facing the {1}. Which way must I look for the {2}?",
    "Take up a position at the {0} and turn to face the {1}. Give the direction of the {2}.",
    "With the {1} straight ahead of you as you stand at the {0}, where would you see the {2}?",
    "A person stands at the {0} and looks at the {1}. Locate the {2} from their point of view.",
)
_COORDINATES = f"Coordinates run from 0 to {SCALE}, with x from the left and y from the top."

# By a question's type, or its grade or side. The numbered fields are the objects' names.
QUESTIONS: Mapping[str, Sequence[str]] = {
    "distance": (
        "How many metres lie between the {0} and the {1}, at their closest points?",
        "Estimate the gap between the {0} and the {1} in metres, where they are nearest.",
        "What is the shortest distance from the {0} to the {1}, in metres?",
        "Measure from the nearest part of the {0} to the nearest part of the {1}. Use metres.",
        "How far apart are the {0} and the {1}, edge to edge? Answer in metres.",
        "A tape is stretched across the smallest gap between the {0} and the {1}. "
        "How many metres does it show?",
    ),
    "easy": _STANDING,
    "medium": tuple(f"{text} Back means a turn of over 135°." for text in _STANDING),
    "hard": _STANDING,
    "order": (
        "In which order do these first come into view: {all}?",
        "Sort these by their first appearance: {all}.",
        "Which option lists {all} in the order in which the camera first sees them?",
        "Think of the first frame that shows each of these: {all}. Put them in that order.",
        "As the camera moves, it comes across {all}. What is their order, earliest first?",
        "Order the following by when they are first visible: {all}.",
    ),
    "nearest": (
        "Which of these is closest to the {0}, measured between their nearest points?",
        "Pick the object with the smallest gap to the {0}.",
        "Going from edge to edge, what is nearest to the {0}?",
        "Of the options below, which has the shortest distance to the {0}?",
        "You are at the {0}. Which of these can you reach by the shortest straight line?",
        "Compare how far each option is from the {0}, at the closest points. Which is least far?",
    ),
    "count": (
        'How many different objects of the kind "{0}" are shown?',
        "Count every {0} that appears. Count each only once.",
        'How many separate things that you can see would you call "{0}"?',
        'Give the number of distinct instances of "{0}" that are visible.',
        "If you marked each {0} that the camera sees, how many would you mark?",
        'What is the count for the category "{0}" in what is shown?',
    ),
    "length": (
        "What is the length of the {0} in metres, along the longer side of the footprint?",
        "Seen from above, how many metres does the longer side of the {0} measure?",
        "Estimate the larger horizontal dimension of the {0}, in metres.",
        "Take the width or the depth of the {0}, whichever is greater. How many metres is that?",
    ),
    "height": (
        "What is the height of the {0} in metres, from bottom to top?",
        "How many metres lie between the lowest and the highest point of the {0}?",
        "Estimate the vertical size of the {0}, in metres.",
        "Measure the {0} from base to top. Answer in metres.",
    ),
    "viewpoint": (
        "Someone stands at the {0} and looks straight at the camera{in_frame}. "
        "From their point of view, where do they have the {1}?",
        "A person at the {0} faces the camera{in_frame}. Locate the {1} as they would.",
        "Your friend is standing by the {0}, turned towards the camera{in_frame}. "
        "Where would your friend say to look for the {1}?",
        "Put yourself at the {0}, looking back at the camera{in_frame}. Where do you find the {1}?",
    ),
    "point": (
        f"Point to the {{0}}. {_COORDINATES}",
        f"Give one point that lies on the {{0}}. {_COORDINATES}",
        f"Where in the image would you click to select the {{0}}? {_COORDINATES}",
        f"Mark the {{0}} with a single point. {_COORDINATES}",
    ),
    "box": (
        f"Give the bounding box of the {{0}}. {_COORDINATES}",
        f"Draw the tightest rectangle around what you can see of the {{0}}. {_COORDINATES}",
        f"Locate the {{0}} with a box. {_COORDINATES}",
        f"Which part of the image holds the {{0}}? Give its edges. {_COORDINATES}",
    ),
}


def wordings_of(name: str, subject: Subject) -> Sequence[str]:
    return QUESTIONS[subject.variant.get("grade") or subject.variant.get("side") or name]
