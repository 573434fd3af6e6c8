"""What `Aggravation-v1` is registered with."""

from .single import AggravationEnv
from .vector import AggravationVectorEnv
from .versions import V1


class AggravationEnvV1(AggravationEnv):
    __doc__, _version = AggravationEnv.__doc__, V1


class AggravationVectorEnvV1(AggravationVectorEnv):
    __doc__, _version = AggravationVectorEnv.__doc__, V1
