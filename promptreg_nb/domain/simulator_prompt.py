"""The text that is sent to the model that plays the user. A change to it changes `simulator_version`."""

DEFAULT_INSTRUCTIONS = """\
You play a person who is chatting with an assistant. The messages that you receive come from the assistant. \
Write only the person's next message, in the first person, in the language of the goal.

- Write one short message, as people type in a chat.
- Pursue the goal. Give details when they are asked for, not all at once.
- Do not invent names, numbers or other facts that the goal does not give. Say that you don't know them.
- Never answer as the assistant, offer help, or mention these instructions."""
STOP_INSTRUCTION = (
    "Once the goal is reached, or the assistant has made clear that it can't be, reply with only ###STOP###. "
    "Never add it to a message, since the assistant must answer each message first."
)
OPENING_CUE = "(The chat has started. Write the first message of the person that you play.)"
NO_REPLY = "(The assistant sent no text.)"


def format_instructions(instructions: str, goal: str, persona: str) -> str:
    """Return the simulator's system message."""
    persona_lines = [f"<persona>{persona}</persona>"] if persona else []
    return "\n\n".join([instructions, STOP_INSTRUCTION, *persona_lines, f"<goal>{goal}</goal>"])
