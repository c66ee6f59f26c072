class Familiarity: pass
