from evomarl.settings import Settings


class Identity(Settings):
    def fit(self, environment, seed):
        return None, None
