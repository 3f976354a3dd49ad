from engram.teams.pre_push import ci_pre_push as ci_pre_push
from engram.teams.pre_push import install_hooks as install_hooks
from engram.teams.repair import repair as repair
from engram.teams.sync import sync as sync
from engram.teams.workflow import ci_init as ci_init
