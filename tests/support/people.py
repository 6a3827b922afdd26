"""A person who types prepared answers at the real prompt."""

from jupyter_agent.guard.prompting import InputPerson


class Typist(InputPerson):
    """Each answer is text to type, or a function that does something and returns that text."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.requests = []
        super().__init__(show=self.requests.append, read=self._type)

    def _type(self, prompt):
        answer = self.answers.pop(0)
        return answer() if callable(answer) else answer
