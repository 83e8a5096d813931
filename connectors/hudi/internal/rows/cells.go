package rows

// LacksEmptyValue reports whether t has a column of that name which cannot hold the empty string. t may be nil.
func (t *Type) LacksEmptyValue(column string) bool {
	if t == nil {
		return false
	}
	i, found := t.place[column]
	return found && t.fields[i].kind != String && (t.fields[i].kind != Bytes || t.fields[i].logical != "")
}
