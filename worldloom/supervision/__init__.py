"""Dataset kinds, which turn graphs and episodes into samples whose labels can be replayed."""

from worldloom.agents.replies import format_actions
from worldloom.core.plugins import Family
from worldloom.supervision.dataset import Dataset, WrongLabelError, require
from worldloom.supervision.episode_dataset import EpisodeDataset
from worldloom.supervision.episode_reader import StoredEpisode
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.grading.answers import read_actions, read_letter, read_number
from worldloom.supervision.graph_dataset import (
    GraphDataset,
    check_fair_path,
    check_path,
    split_options,
)
from worldloom.supervision.samples import Draft
from worldloom.supervision.sampling import Lengths, PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import list_options, question

__all__ = [
    "Draft",
    "EpisodeDataset",
    "Evidence",
    "GraphDataset",
    "Lengths",
    "PathSampler",
    "SceneData",
    "StoredEpisode",
    "WrongLabelError",
    "check_fair_path",
    "check_path",
    "format_actions",
    "list_options",
    "question",
    "read_actions",
    "read_letter",
    "read_number",
    "require",
    "split_options",
]

_WORLD_MODEL = "worldloom.supervision.world_model"

DATASETS = Family(
    "datasets",
    Dataset,  # type: ignore[type-abstract]
    {
        "path_to_view": "worldloom.supervision.views.path_to_view:PathToView",
        "view_to_path": "worldloom.supervision.views.view_to_path:ViewToPath",
        "action_sequence": "worldloom.supervision.views.action_sequence:ActionSequence",
        "view_distance": "worldloom.supervision.views.view_distance:ViewDistance",
        "view_planning": "worldloom.supervision.views.view_planning:ViewPlanning",
        "hindsight": "worldloom.supervision.views.hindsight:Hindsight",
        "locate": "worldloom.supervision.views.locate:Locate",
        "spatial_questions": "worldloom.supervision.spatial.dataset:SpatialQuestions",
        "camera_motion": "worldloom.supervision.views.camera_motion:CameraMotion",
        "state_estimation": f"{_WORLD_MODEL}.state_estimation:StateEstimation",
        "transition_prediction": f"{_WORLD_MODEL}.transition_prediction:TransitionPrediction",
        "inverse_dynamics": f"{_WORLD_MODEL}.inverse_dynamics:InverseDynamics",
        "world_model_dialogue": f"{_WORLD_MODEL}.dialogue:WorldModelDialogue",
        "next_page": "worldloom.supervision.web.next_page:NextPage",
        "page_hindsight": "worldloom.supervision.web.page_hindsight:PageHindsight",
        "filtered_bc": "worldloom.supervision.episodes.filtered_bc:FilteredBc",
        "rl_groups": "worldloom.supervision.episodes.rl_groups:RlGroups",
    },
)
