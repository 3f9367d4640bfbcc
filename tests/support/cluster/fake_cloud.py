"""Ray's `fake_multinode` provider, which starts nodes as local processes."""

from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class Provider(FakeMultiNodeProvider):
    """Takes a node type that states its memory, as the autoscaler needs for our tasks.

    Ray's own provider refuses one. The node then measures its memory, as a real one does.
    """

    def create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        resources = {name: amount for name, amount in resources.items() if name != "memory"}
        super().create_node_with_resources_and_labels(node_config, tags, count, resources, labels)
