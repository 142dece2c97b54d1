"""Dataset kinds, which turn graphs and episodes into samples whose labels can be replayed."""

from worldloom.core.plugins import Family
from worldloom.supervision.archive import Played
from worldloom.supervision.dataset import Dataset, WrongLabelError
from worldloom.supervision.drawing import Drawer
from worldloom.supervision.episode_dataset import EpisodeDataset
from worldloom.supervision.graph_dataset import Evidence, GraphDataset
from worldloom.supervision.material import Material
from worldloom.supervision.samples import Draft

__all__ = [
    "Draft",
    "Drawer",
    "EpisodeDataset",
    "Evidence",
    "GraphDataset",
    "Material",
    "Played",
    "WrongLabelError",
]

_WORLD_MODEL = "worldloom.supervision.world_model"

DATASETS = Family(
    "datasets",
    Dataset,  # type: ignore[type-abstract]
    {
        "path_to_view": "worldloom.supervision.path_to_view:PathToView",
        "view_to_path": "worldloom.supervision.view_to_path:ViewToPath",
        "action_sequence": "worldloom.supervision.action_sequence:ActionSequence",
        "view_distance": "worldloom.supervision.view_distance:ViewDistance",
        "view_planning": "worldloom.supervision.view_planning:ViewPlanning",
        "hindsight": "worldloom.supervision.hindsight:Hindsight",
        "locate": "worldloom.supervision.locate:Locate",
        "state_estimation": f"{_WORLD_MODEL}.state_estimation:StateEstimation",
        "transition_prediction": f"{_WORLD_MODEL}.transition_prediction:TransitionPrediction",
        "inverse_dynamics": f"{_WORLD_MODEL}.inverse_dynamics:InverseDynamics",
        "world_model_dialogue": f"{_WORLD_MODEL}.dialogue:WorldModelDialogue",
        "next_page": "worldloom.supervision.pages:NextPage",
        "page_hindsight": "worldloom.supervision.pages:PageHindsight",
        "filtered_bc": "worldloom.supervision.filtered_bc:FilteredBc",
        "rl_groups": "worldloom.supervision.rl_groups:RlGroups",
    },
)
