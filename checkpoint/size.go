package checkpoint

// Size returns the bytes of the positions, state and staged output that the checkpoint
// holds or refers to. A blob that several checkpoints share counts in each.
func (m *Manifest) Size() (size int64) {
	for _, node := range m.Nodes {
		size += int64(len(node.State))
		for _, position := range node.Splits {
			size += int64(len(position))
		}
		for _, staged := range node.Pending {
			size += int64(len(staged.Data))
		}
	}
	for _, blob := range m.Blobs() {
		size += blob.Size
	}
	return size
}
